<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="2" failures="3" skipped="1" tests="7" time="0.162" timestamp="2027-01-04T17:24:23.370978+00:00"><testcase classname="" name="test_b" time="0.000"><error message="collection failure">ImportError while importing test module '/project/p/test_b.py'.
Hint: make sure your test modules/packages have valid Python names.
Traceback:
/usr/lib/python3.11/importlib/__init__.py:126: in import_module
    return _bootstrap._gcd_import(name[level:], package, level)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
test_b.py:1: in &lt;module&gt;
    import nope
E   ModuleNotFoundError: No module named 'nope'</error></testcase><testcase classname="test_a" name="test_ok" time="0.000" /><testcase classname="test_a" name="test_bad" time="0.002"><failure message="assert 1 == 2">&gt;   def test_bad(): assert 1==2
                    ^^^^^^^^^^^
E   assert 1 == 2

test_a.py:3: AssertionError</failure></testcase><testcase classname="test_a" name="test_x" time="0.000"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="test_a" name="test_td" time="0.000"><failure message="assert 0">f = None

&gt;   def test_td(f): assert 0
                    ^^^^^^^^
E   assert 0

test_a.py:10: AssertionError</failure></testcase><testcase classname="test_a" name="test_td" time="0.004"><error message="failed on teardown with &quot;OSError: td&quot;">@pytest.fixture
    def f():
        yield
&gt;       raise OSError("td")
E       OSError: td

test_a.py:9: OSError</error></testcase><testcase classname="test_a" name="test_raises" time="0.000"><failure message="TypeError: object of type 'int' has no len()">&gt;   def test_raises(): len(1)
                       ^^^^^^
E   TypeError: object of type 'int' has no len()

test_a.py:11: TypeError</failure></testcase></testsuite></testsuites>
