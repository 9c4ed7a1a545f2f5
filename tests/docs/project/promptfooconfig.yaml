prompts: ["Shout {{word}}"]
providers: [openai:gpt-4o-mini]
tests:
  - {description: loud, vars: {word: hello}, assert: [{type: contains, value: HELLO}]}
  - {description: quiet, vars: {word: bye}, assert: [{type: contains, value: bye}]}
