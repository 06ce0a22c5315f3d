"""What a call acted on, told from the shape of its arguments and its result, whatever the tool is named."""
