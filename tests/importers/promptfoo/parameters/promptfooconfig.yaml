description: What promptfoo sends unasked, and what it holds back
prompts: ["Parameters?"]
providers:
  - {id: anthropic:messages:claude-haiku-4-5, label: usual}
  - {id: anthropic:messages:claude-opus-4-7, label: bare, config: {temperature: 0.5, top_k: 3}}
  - {id: anthropic:messages:claude-sonnet-5, label: roomy}
  - {id: anthropic:messages:claude-sonnet-4-5, label: nucleus, config: {top_p: 0.9}}
  - {id: anthropic:messages:claude-sonnet-4-5, label: budget, config: {thinking: {type: enabled, budget_tokens: 3000}}}
  - {id: openai:gpt-5-mini, label: reasoning, config: {temperature: 0.5, max_completion_tokens: 50}}
tests:
  - {description: usual, providers: [usual], assert: [{type: equals, value: temperature=0 max_tokens=1024}]}
  - {description: bare, providers: [bare], assert: [{type: equals, value: max_tokens=1024}]}
  - {description: roomy, providers: [roomy], assert: [{type: equals, value: max_tokens=2048}]}
  - {description: nucleus, providers: [nucleus], assert: [{type: equals, value: top_p=0.9 max_tokens=1024}]}
  - {description: budget, providers: [budget], assert: [{type: equals, value: max_tokens=4024}]}
  - {description: reasoning, providers: [reasoning], assert: [{type: equals, value: max_completion_tokens=50}]}
