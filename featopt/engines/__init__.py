"""Language models behind dspy.LM: in process or over HTTP. Nothing here knows a feature."""
