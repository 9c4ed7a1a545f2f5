description: Tests that go on from those before them
prompts: [file://chat.json, "Recall {{question}} alone"]
providers: [openai:gpt-4o-mini]
tests:
  - {description: first, vars: {question: one}, assert: [{type: equals, value: Recall one}]}
  - {description: other, vars: {question: x}, metadata: {conversationId: b}, assert: [{type: not-contains, value: one}]}
  - {description: second, vars: {question: 'a "two"'}, assert: [{type: equals, value: 'Recall one|Recall one|Recall a "two"'}]}
  - description: third
    vars: {question: three}
    options: {transform: file://shout.py}
    assert: [{type: contains, value: TWO}, {type: python, value: 'len(context["vars"].get("_conversation", [])) == 3'}]
  - {description: untransformed, vars: {question: four}, assert: [{type: not-contains, value: THREE}, {type: contains, value: three}]}
scenarios:
  - config: [{vars: {question: red}}, {vars: {question: blue}}]
    tests:
      - {description: opens, assert: [{type: equals, value: "Recall {{question}}"}]}
      - {description: goes on, vars: {question: more}, assert: [{type: contains, value: red}]}
