<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="5" failures="2" errors="1" time="1.182">
  <testsuite name="refunds" errors="0" failures="2" skipped="1" timestamp="2027-01-04T17:24:17" time="0.731" tests="5">
    <testcase classname="refunds small" name="refunds small" time="0.012">
    </testcase>
    <testcase classname="refunds large" name="refunds large" time="0.011">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 2
Received: 1
    at runTest (/project/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname="refunds later" name="refunds later" time="0">
      <skipped/>
    </testcase>
    <testcase classname="refunds todo" name="refunds todo" time="0">
    </testcase>
    <testcase classname="refunds dup" name="refunds dup" time="0.001">
    </testcase>
    <testcase classname="refunds dup" name="refunds dup" time="0.001">
      <failure>TypeError: x
    at runTest (/project/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
  </testsuite>
  <testsuite name="b.test.js" errors="1" failures="0" skipped="0" timestamp="1970-01-01T00:00:00" time="0" tests="0">
    <testcase classname="Test suite failed to run" name="b.test.js" time="0">
      <error>  ● Test suite failed to run

    Cannot find module &apos;./nope&apos; from &apos;b.test.js&apos;

    &gt; 1 | require(&quot;./nope&quot;); test(&quot;a&quot;,()=&gt;{})
        | ^
      2 |

</error>
    </testcase>
    <testcase classname="Test suite failed to run" name="b.test.js" time="0">
      <failure>{&quot;code&quot;:&quot;MODULE_NOT_FOUND&quot;,&quot;hint&quot;:&quot;&quot;,&quot;requireStack&quot;:[&quot;/project/b.test.js&quot;],&quot;siblingWithSimilarExtensionFound&quot;:false,&quot;moduleName&quot;:&quot;./nope&quot;,&quot;_originalMessage&quot;:&quot;Cannot find module &apos;./nope&apos; from &apos;b.test.js&apos;&quot;}</failure>
    </testcase>
  </testsuite>
</testsuites>