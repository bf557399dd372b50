"""Finds a trace's steps and runs the rules that tell whether it is whole."""
