description: Tests in a spreadsheet
prompts: ["Say {{word}}"]
providers: [echo]
tests: [file://tests.csv, file://configured.csv]
