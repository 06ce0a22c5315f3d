"""A context engine for OpenClaw: the JavaScript in `plugin/` hands each call to this package, run as a child."""
