"""What each message is: who speaks, what was typed, what a call acted on and how it ended. No I/O.

Every other layer asks this one. An answer is worked out when it is first needed, and kept with the entry.
"""
