description: Nunjucks, through a command
prompts: [file://prompt.md]
providers: ["exec:sh first_argument.sh"]
assertionTemplates:
  ending: {type: regex, value: 'end$'}
defaultTest:
  vars: {people: [], count: 2, flag: false}
  assert: [{$ref: "#/assertionTemplates/ending"}]
tests:
  - {description: empty list, assert: [{type: starts-with, value: "listed:nobody|3|false|none given|{{'{'}}{ x }"}]}
  - description: loop
    vars: {people: [{name: ann}, {name: bo}]}
    assert: [{type: contains, value: "1. Ann, 2. Bo|"}]
  - {description: whole list, vars: {extra: [a, b]}, options: {disableVarExpansion: true}, assert: [{type: contains, value: "|a,b|"}]}
  - {description: numbers, vars: {extra: [1, 2.0]}, assert: [{type: contains, value: "|1,2|"}]}
  - {description: mapping, vars: {extra: {a: 1}}, assert: [{type: contains, value: "[object Object]"}]}
  - {description: mapping as JSON, vars: {extra: {a: 1}}, assert: [{type: contains, value: '{"a":1}'}]}
  - {description: YAML file, vars: {extra: file://extra.yaml}, assert: [{type: contains, value: '{"a":[1,2]}'}]}
