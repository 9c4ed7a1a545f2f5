description: A model that calls tools
prompts: ["Find {{order}}"]
providers:
  - id: openai:chat:gpt-4o-mini
    config: {tools: file://tools.json}
tests:
  - {description: called, vars: {order: a1}, assert: [{type: tool-call-f1, value: [lookup]}, {type: finish-reason, value: tool_calls}]}
  - {description: one of two, vars: {order: a1}, assert: [{type: tool-call-f1, value: "lookup, refund"}]}
  - {description: enough, vars: {order: a1}, assert: [{type: tool-call-f1, value: "lookup, refund", threshold: 0.6}]}
  - {description: arguments, vars: {order: [a1, b2]}, assert: [{type: python, value: '"a1" in output[0]["function"]["arguments"]'}]}
