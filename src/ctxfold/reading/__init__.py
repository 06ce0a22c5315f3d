"""What each message is: who speaks, what a call did, and how it ended. No I/O."""
