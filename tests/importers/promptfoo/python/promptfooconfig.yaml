description: Python for the prompt, the provider, variables, tests, transforms and assertions
prompts: ["file://shop.py:prompt"]
providers: [{id: file://shop.py, config: {greeting: Hello}}]
tests:
  - file://shop.py:generate_tests
  - description: inline
    vars: {name: [Ann, Bo]}
    assert:
      - type: python
        value: |
          return json.loads(json.dumps(output))["length"] == 9 and context["prompt"] == "Greet " + context["vars"]["name"]
  - {description: compact, vars: {name: Ann}, assert: [{type: contains, value: '"length":9'}]}
  - {description: provider error, vars: {name: nobody}}
  - {description: raises, vars: {name: Ann}, assert: [{type: not-python, value: 1 / 0}]}
  - {description: fraction, vars: {name: [Ann, Annabelle]}, assert: [{type: python, value: 'output["length"] / 20', threshold: 0.5}]}
  - {description: any positive, vars: {name: Ann}, assert: [{type: python, value: "0.1"}]}
  - {description: file, vars: {name: [Ann, Annabelle]}, assert: [{type: python, value: file://shop.py, config: {most: 10}}]}
  - {description: short score, vars: {name: Ann}, assert: [{type: python, value: file://shop.py, threshold: 0.9, config: {most: 10}}]}
  - {description: metadata, vars: {name: Ann}, assert: [{type: python, value: 'context["providerResponse"]["metadata"]["desk"] == 3'}]}
  - {description: transform, vars: {name: Ann}, options: {transform: file://shop.py}, assert: [{type: equals, value: "Hello, Greet Ann"}]}
  - {description: variable, vars: {name: file://shop.py}, assert: [{type: contains, value: Greet NAME}]}
  - {description: cost, vars: {name: Ann}, assert: [{type: cost, threshold: 0.001}]}
