<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testsuite name="refunds" time="0.031959" disabled="0" errors="0" tests="5" failures="2" skipped="2">
		<testcase name="small" time="0.000937" classname="test"/>
		<testcase name="large" time="0.001321" classname="test" failure="1 == 2">
			<failure type="testCodeFailure" message="1 == 2">
Error [ERR_TEST_FAILURE]: 1 == 2
    at async Promise.all (index 0) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: 1 == 2
      at TestContext.&lt;anonymous> (file:///project/n/c.mjs:2:83)
      at async Promise.all (index 0)
    generatedMessage: true,
    code: 'ERR_ASSERTION',
    actual: 1,
    expected: 2,
    operator: '=='
  }
}
			</failure>
		</testcase>
		<testcase name="later" time="0.000149" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
		<testcase name="todo" time="0.000241" classname="test" failure="t">
			<skipped type="todo" message="true"/>
			<failure type="testCodeFailure" message="t">
[Error [ERR_TEST_FAILURE]: t] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: t
      at TestContext.&lt;anonymous> (file:///project/n/c.mjs:2:163)
}
			</failure>
		</testcase>
		<testsuite name="inner" time="0.009232" disabled="0" errors="0" tests="1" failures="0" skipped="0">
			<testcase name="small" time="0.000273" classname="test"/>
		</testsuite>
	</testsuite>
	<testcase name="top" time="0.000284" classname="test"/>
	<testsuite name="hook" time="0.010920" disabled="0" errors="0" tests="1" failures="0" skipped="0">
		<testcase name="ok" time="0.010166" classname="test"/>
	</testsuite>
	<!-- tests 7 -->
	<!-- suites 3 -->
	<!-- pass 4 -->
	<!-- fail 1 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 501.441031 -->
</testsuites>
