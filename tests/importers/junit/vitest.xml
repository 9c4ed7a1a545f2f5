<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="7" failures="3" errors="0" time="0.012732796">
    <testsuite name="a.test.js" timestamp="2027-01-04T17:24:16.594Z" tests="6" failures="2" errors="0" skipped="2" time="0.012732796">
        <testcase classname="a.test.js" name="refunds &gt; small" time="0.001560519">
        </testcase>
        <testcase classname="a.test.js" name="refunds &gt; large" time="0.008265302">
            <failure message="expected 1 to be 2 // Object.is equality" type="AssertionError">
AssertionError: expected 1 to be 2 // Object.is equality

- Expected
+ Received

- 2
+ 1

 ❯ a.test.js:1:86
            </failure>
        </testcase>
        <testcase classname="a.test.js" name="refunds &gt; later" time="0">
            <skipped/>
        </testcase>
        <testcase classname="a.test.js" name="refunds &gt; todo" time="0">
            <skipped/>
        </testcase>
        <testcase classname="a.test.js" name="refunds &gt; dup" time="0.000256471">
        </testcase>
        <testcase classname="a.test.js" name="refunds &gt; dup" time="0.000846989">
            <failure message="x" type="TypeError">
TypeError: x
 ❯ a.test.js:1:189
            </failure>
        </testcase>
    </testsuite>
    <testsuite name="b.test.js" timestamp="2027-01-04T17:24:16.607Z" tests="1" failures="1" errors="0" skipped="0" time="0">
        <testcase classname="b.test.js" name="b.test.js" time="0">
            <failure message="Cannot find module &apos;./nope&apos;
Require stack:
- /project/b.test.js" type="Error">
Error: Cannot find module &apos;./nope&apos;
Require stack:
- /project/b.test.js
 ❯ b.test.js:1:1

⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯⎯
Serialized Error: { code: &apos;MODULE_NOT_FOUND&apos;, requireStack: [ &apos;/project/b.test.js&apos; ] }
            </failure>
        </testcase>
    </testsuite>
</testsuites>
