description: Assertions that ask a model
prompts: [file://prompt.txt]
providers: [openai:gpt-4o-mini]
defaultTest:
  options: {provider: openai:chat:gpt-4.1}
tests:
  - {description: rubric, vars: {text: [sunny, stormy]}, assert: [{type: llm-rubric, value: Is cheerful}]}
  - {description: negated, vars: {text: [sunny, stormy]}, assert: [{type: not-llm-rubric, value: Is cheerful}]}
  - {description: reached, vars: {text: sunny}, assert: [{type: llm-rubric, value: Is cheerful, threshold: 0.7}]}
  - {description: missed, vars: {text: sunny}, assert: [{type: llm-rubric, value: Is cheerful, threshold: 0.9}]}
  - {description: graded, vars: {text: sunny}, threshold: 0.9, assert: [{type: llm-rubric, value: Is cheerful}]}
  - {description: facts, vars: {text: [sunny, stormy]}, assert: [{type: factuality, value: The weather is fine}]}
  - description: similar
    vars: {text: [sunny, stormy]}
    assert: [{type: similar, value: [xyz, today is sunny], threshold: 0.95, provider: openai:embedding:text-embedding-3-small}]
