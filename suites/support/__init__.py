"""The support agent of an imaginary shop, for `agentlens demo`. Its model is scripted: no key, no network."""
