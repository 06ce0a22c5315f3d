"""Amazon Bedrock: the Converse format, and InvokeModel, which takes Anthropic's."""
