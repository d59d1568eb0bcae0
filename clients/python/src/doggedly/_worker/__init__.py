"""The worker. Those for TypeScript and Rust follow the same rules, which the manual's page on clients states.

One thread, in `run`, makes every decision, and so needs no lock. Requests and handlers run on other threads, which
put what they have to say in its inbox.
"""
