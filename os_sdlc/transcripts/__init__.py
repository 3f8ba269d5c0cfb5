"""Reading and finding the transcripts that hosts keep. Nothing here writes."""
