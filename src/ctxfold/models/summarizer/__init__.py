"""Notes and digests by a model: checked, written ahead of need, and never a way for a request to fail.

`schedule` decides when to write and when to wait, `worker` runs a job off the request's path, and `writer` is the job:
it turns rounds into prompts (`transcript`, `prompts`), asks a model (`clients`) and judges the reply (`checks`,
`grounding`, `handover`).
"""
