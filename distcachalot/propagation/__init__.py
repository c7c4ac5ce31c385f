"""Sound-speed profiles, ray tracing and absorption.

This is the only package that converts geometry to travel times.
"""
