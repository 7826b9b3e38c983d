"""Compares ways of labelling trial criteria: the gate, an LLM, and one after the other."""
