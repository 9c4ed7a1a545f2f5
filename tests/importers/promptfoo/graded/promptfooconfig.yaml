description: Judges that no built-in evaluator stands for
prompts: ["Shout: {{text}}"]
providers: [openai:gpt-4o-mini]
defaultTest:
  options: {provider: openai:chat:gpt-4.1}
tests:
  - {description: g-eval, vars: {text: [sunny, stormy]}, assert: [{type: g-eval, value: Is cheerful}]}
  - {description: several, vars: {text: sunny}, assert: [{type: g-eval, value: [Is cheerful, Is short], threshold: 0.9}]}
  - {description: negated, vars: {text: [sunny, stormy]}, assert: [{type: not-g-eval, value: [Is cheerful, Is short]}]}
  - description: in a set
    vars: {text: [sunny, stormy]}
    assert: [{type: assert-set, threshold: 0.85, assert: [{type: llm-rubric, value: Is cheerful}, {type: contains, value: S}]}]
  - {description: transformed, vars: {text: sunny}, assert: [{type: llm-rubric, value: Is cheerful, transform: "file://scripts.py:quiet"}]}
  - {description: script, vars: {text: [sunny, stormy]}, assert: [{type: llm-rubric, value: Is dark, provider: file://scripts.py}]}
  - description: whole schemas
    vars: {text: ['see {"a": [1, 1]}', 'see {"a": [1, 2]}']}
    assert: [{type: contains-json, value: {properties: {A: {uniqueItems: true}}}}]
