description: JavaScript for the provider, transforms and assertions
prompts: ["{{text}}"]
providers:
  - {id: file://provider.mjs, config: {mark: "!"}, transform: output.reply}
defaultTest:
  options: {transform: output.trim()}
tests:
  - {description: expression, vars: {text: [" hi", hello]}, assert: [{type: javascript, value: output.length === 3}]}
  - {description: declaration, vars: {text: hi}, assert: [{type: javascript, value: "const n = output.length; n === 3"}]}
  - description: body
    vars: {text: [hi, ho]}
    assert:
      - type: javascript
        value: |
          console.log("looking");
          return {pass: output === context.vars.text.replace("o", "a") + "!", score: 0.2, reason: "compared"};
  - {description: number, vars: {text: [a, abcdefg]}, assert: [{type: javascript, value: output.length / 10, threshold: 0.5}]}
  - {description: large number, vars: {text: abc}, assert: [{type: javascript, value: output.length}]}
  - {description: negated, vars: {text: [a, b]}, assert: [{type: not-javascript, value: "output.includes('a')"}]}
  - {description: throws, vars: {text: a}, assert: [{type: not-javascript, value: output.no.such}]}
  - {description: not a result, vars: {text: a}, assert: [{type: javascript, value: output}]}
  - {description: file, vars: {text: [ab, abcdef]}, assert: [{type: javascript, value: "file://checks.cjs:isShort"}]}
  - {description: replaced, vars: {text: " a"}, options: {transform: output.toUpperCase()}, assert: [{type: equals, value: " A!"}]}
  - description: local
    vars: {text: ab}
    assert: [{type: equals, value: a, transform: "output[0]"}, {type: equals, value: ab!}]
  - description: variables
    vars: {word: up}
    options: {transformVars: "({text: vars.word.toUpperCase()})"}
    assert: [{type: equals, value: UP!}]
  - description: scores
    vars: {text: [a, abcdefg]}
    threshold: 0.4
    assert: [{type: javascript, value: output.length / 10}, {type: not-javascript, value: "0.1"}]
