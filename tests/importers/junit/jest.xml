<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="5" failures="2" errors="1" time="2.574">
  <testsuite name="refunds" errors="0" failures="2" skipped="1" timestamp="2027-01-04T18:18:22" time="1.288" tests="5">
    <testcase classname="refunds small" name="refunds small" time="0.014">
      <properties>
      </properties>
    </testcase>
    <testcase classname="refunds large" name="refunds large" time="0.011">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 2
Received: 1
    at Object.toBe (/project/a.test.js:3:33)
    at Promise.finally.completed (/project/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/project/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/project/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/project/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at runTestWithContext (/project/node_modules/jest-circus/build/jestAdapterInit.js:996:5)
    at _runTestsForDescribeBlockOnce (/project/node_modules/jest-circus/build/jestAdapterInit.js:1008:11)
    at _runTestsForDescribeBlock (/project/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at _runTestsForDescribeBlockOnce (/project/node_modules/jest-circus/build/jestAdapterInit.js:1003:11)
    at _runTestsForDescribeBlock (/project/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/project/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/project/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/project/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/project/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/project/node_modules/jest-runner/build/index.js:315:7)</failure>
      <properties>
      </properties>
    </testcase>
    <testcase classname="refunds later" name="refunds later" time="0">
      <skipped/>
      <properties>
      </properties>
    </testcase>
    <testcase classname="refunds todo" name="refunds todo" time="0">
      <properties>
        <property name="status" value="todo"/>
      </properties>
    </testcase>
    <testcase classname="refunds dup" name="refunds dup" time="0.001">
      <properties>
      </properties>
    </testcase>
    <testcase classname="refunds dup" name="refunds dup" time="0.001">
      <failure>TypeError: x
    at Object.&lt;anonymous&gt; (/project/a.test.js:7:29)
    at Promise.finally.completed (/project/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/project/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/project/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/project/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at runTestWithContext (/project/node_modules/jest-circus/build/jestAdapterInit.js:996:5)
    at _runTestsForDescribeBlockOnce (/project/node_modules/jest-circus/build/jestAdapterInit.js:1008:11)
    at _runTestsForDescribeBlock (/project/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at _runTestsForDescribeBlockOnce (/project/node_modules/jest-circus/build/jestAdapterInit.js:1003:11)
    at _runTestsForDescribeBlock (/project/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/project/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/project/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/project/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/project/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/project/node_modules/jest-runner/build/index.js:315:7)</failure>
      <properties>
      </properties>
    </testcase>
  </testsuite>
  <testsuite name="b.test.js" errors="1" failures="0" skipped="0" timestamp="1970-01-01T00:00:00" time="0" tests="0">
    <testcase classname="Test suite failed to run" name="b.test.js" time="0">
      <error>  ● Test suite failed to run

    Cannot find module &apos;./nope&apos; from &apos;b.test.js&apos;

    &gt; 1 | require(&quot;./nope&quot;); test(&quot;a&quot;,()=&gt;{})
        | ^
      2 |

      at Resolver._throwModNotFoundError (node_modules/jest-resolve/build/index.js:1031:11)
      at Object.require (b.test.js:1:1)
</error>
      <properties>
      </properties>
    </testcase>
    <testcase classname="Test suite failed to run" name="b.test.js" time="0">
      <failure>{&quot;code&quot;:&quot;MODULE_NOT_FOUND&quot;,&quot;hint&quot;:&quot;&quot;,&quot;requireStack&quot;:[&quot;/project/b.test.js&quot;],&quot;siblingWithSimilarExtensionFound&quot;:false,&quot;moduleName&quot;:&quot;./nope&quot;,&quot;_originalMessage&quot;:&quot;Cannot find module &apos;./nope&apos; from &apos;b.test.js&apos;&quot;}</failure>
      <properties>
      </properties>
    </testcase>
  </testsuite>
</testsuites>