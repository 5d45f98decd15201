"""Reading a study as it is: its recordings, events, stimuli and transcripts."""
