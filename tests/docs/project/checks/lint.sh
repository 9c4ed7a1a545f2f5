grep -q "^Hello$" README.md
