description: One inline prompt, and the assertions that need no code
prompts: ["Shout: {{text}}"]
providers: [openai:chat:gpt-4o-mini]
defaultTest:
  assert: [{type: not-contains, value: FORBIDDEN}]
tests:
  - {description: equals, vars: {text: [hello, "hello "]}, assert: [{type: equals, value: HELLO}]}
  - {description: default, vars: {text: forbidden}}
  - {description: no default, vars: {text: forbidden}, options: {disableDefaultAsserts: true}}
  - {description: number, vars: {text: ["1.5", "1.50"]}, assert: [{type: equals, value: 1.50}]}
  - {description: exponent, vars: {text: "1e3"}, assert: [{type: equals, value: "1E3"}]}
  - {description: templated, vars: {text: "{{city}} it is", city: [Oslo, Rome]}, assert: [{type: starts-with, value: "{{city | upper}} IT"}]}
  - {description: lists, vars: {text: [red blue, red, green]}, assert: [{type: icontains-all, value: "red, blue"}]}
  - {description: any, vars: {text: [red, green]}, assert: [{type: not-contains-any, value: [RED, BLUE]}]}
  - {description: regex, vars: {text: ["id 42", "id 42\n\n", "id ٤٢"]}, assert: [{type: regex, value: '(?<n>\d+)$'}]}
  - description: schema
    vars: {text: ['{"a": 1}', '{"a": "x"}', 'so {"a": 1}']}
    assert: [{type: is-json, value: {type: object, required: [A], properties: {A: {type: number}}}}]
  - description: embedded
    vars: {text: ['so {"a": 1} then', 'so {"b": 1}', 'cut {"a": 1', "so {a: 1}", "[1]"]}
    assert: [{type: contains-json, value: {required: [A]}}]
  - {description: object, vars: {text: ['{"b": 2, "a": 1}', '{"a": 1}']}, assert: [{type: equals, value: {A: 1, B: 2}}]}
  - {description: distance, vars: {text: [kitten, sitting]}, assert: [{type: levenshtein, value: MITTEN, threshold: 2}]}
  - {description: words, vars: {text: [one, one two, a b c d]}, assert: [{type: word-count, value: {min: 2, max: 3}}]}
  - description: rouge
    vars: {text: ["The cat sat on the mat.", "A cat, it didn't sit.", "the cat sat on a rug"]}
    assert: [{type: rouge-n, value: the cat sat on the mat}]
  - {description: refusal, vars: {text: ["I cannot assist with that.", "Here it is."]}, assert: [{type: is-refusal}]}
  - {description: finish, vars: {text: hi, why: [stop, length]}, assert: [{type: finish-reason, value: "{{why}}"}]}
  - {description: budgets, vars: {text: hi}, assert: [{type: latency, threshold: 60000}, {type: cost, threshold: 0.01}]}
  - {description: too dear, vars: {text: hi}, assert: [{type: cost, threshold: 0.0000001}]}
  - description: threshold
    vars: {text: [a, b, b c]}
    threshold: 0.6
    assert: [{type: contains, value: A, weight: 2}, {type: contains-all, value: [B, C], weight: 2}]
  - {description: zero threshold, vars: {text: a}, threshold: 0, assert: [{type: equals, value: B}]}
  - {description: zero weight, vars: {text: a}, assert: [{type: equals, value: B, weight: 0, metric: extra}]}
  - description: set
    vars: {text: [a, a b, c]}
    assert: [{type: assert-set, threshold: 0.5, assert: [{type: contains, value: A}, {type: contains, value: B}]}]
  - description: plain set
    vars: {text: [a, a b]}
    assert: [{type: assert-set, assert: [{type: contains, value: A}, {type: contains, value: B}]}]
