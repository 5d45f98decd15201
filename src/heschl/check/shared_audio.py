"""Report the audio that a study's stimulus files share."""

from heschl.core.console import say
from heschl.study.stimuli import Stimuli

_MAX_LISTED_MATCHES = 10


def report_shared_audio(stimuli: Stimuli) -> None:
    """Print the total and the longest matches, if there are any."""
    rows = [(key, match) for key, spans in stimuli.matches.items() for match in spans]
    if not rows:
        return
    rows.sort(key=lambda row: row[1].start - row[1].stop)
    seconds = sum(match.stop - match.start for _, match in rows)
    say(
        f"{seconds:.1f} s of audio in {len(stimuli.matches)} of the stimulus files also occurs "
        "elsewhere, and is in the same fold there (study.min_shared_seconds):"
    )
    for key, match in rows[:_MAX_LISTED_MATCHES]:
        start = max(match.start, -match.shift)  # without silence before the source's beginning
        say(
            f"- {stimuli.get_path(key).name} from {start:.2f} to {match.stop:.2f} s is "
            f"{stimuli.get_path(match.source).name} from {start + match.shift:.2f} s."
        )
    if len(rows) > _MAX_LISTED_MATCHES:
        say(f"- ... and {len(rows) - _MAX_LISTED_MATCHES} shorter matches.")
