description: Where Nunjucks and Jinja differ
prompts: ["{{ text }}"]
providers: [echo]
defaultTest:
  vars: {n: "3", one: 1, empty: [], items: {items: 1, b: [x, y]}, nothing: null, people: [{name: a}, {name: b}]}
  assert: [{type: equals, value: "{{ wanted }}"}]
tests:
  - {description: loose, vars: {text: "{{ n == 3 }} {{ n > 20 }} {{ n > '20' }} {{ one != '1' }}", wanted: true false true false}}
  - {description: sums, vars: {text: "{{ n + one }} {{ n - one }} {{ n * 2 }} {{ 7 / 2 }} {{ one ~ true }}", wanted: 31 2 6 3.5 1true}}
  - {description: truth, vars: {text: "{{ 'y' if empty else 'n' }} {{ not empty }} {{ '' or n }} {{ empty and n }}", wanted: y false 3 3}}
  - {description: members, vars: {text: "{{ items.items }} {{ items.b.length }} {{ items.b[1] }}{{ items.c.d }}{{ n.upper }}", wanted: 1 2 y}}
  - {description: pairs, vars: {text: "{%- for k, v in items %}{{ k + '=' + v }};{% endfor %}", wanted: "items=1;b=x,y;"}}
  - {description: elseif, vars: {text: "{% if one == 2 %}a{% elseif nothing == null %}b{% endif %}", wanted: b}}
  - {description: defaults, vars: {text: "{{ nothing | default('d') }}|{{ nothing | default('d', true) }}", wanted: "|d"}}
  - {description: filters, vars: {text: "{{ people | join('+', 'name') }} {{ 'aaa' | replace('a', 'b', 2) }} {{ items.b | last }}", wanted: a+b bba y}}
  - {description: block, vars: {text: "{% set x %}{{ n }}!{% endset %}{{ x + '' }}", wanted: "3!"}}
  - description: unknown names stay
    vars: {text: "Dear {{ customer }}, {{n}}"}
    options: {disableDefaultAsserts: true}
    assert: [{type: contains, value: customer}, {type: not-contains, value: "3"}]
  - description: an open tag stays
    vars: {text: "a {{ b"}
    options: {disableDefaultAsserts: true}
    assert: [{type: regex, value: 'a \{\{ b'}]
  - description: inline Python is a file
    options: {disableDefaultAsserts: true}
    assert:
      - type: python
        value: |
          import os
          return os.path.isfile(__file__) and __name__ != "__main__"
    vars: {text: hi}
