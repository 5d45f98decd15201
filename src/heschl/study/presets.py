"""Settings for public datasets. Each is no more than what a user could write under `study`."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    # OpenNeuro ds004276. The events name no word, and the log's clock drifts.
    "burgundy": {
        "task": "words",
        "rows": {"trial_type": ["item", "item_post_probe"]},
        "log": {
            "table": "sub-{listener}/beh/sub-{listener}_task-words_beh.tsv",
            "rows": {"Event_Type": "Sound"},
            "time_column": "Time",
            "time_unit": 1e-4,
        },
        "stimulus_column": "Code",
        "word_column": "Code",
        "audio": "stimuli/{}.wav",
    },
    # The original release and NEMAR's nm000229. Sound rows write lw1_0.0.wav for lw1_0.wav.
    "meg-masc": {
        "rows": {"kind": "sound"},
        "stimulus_column": "sound",
        "rename": {r"\.0\.wav$": ".wav", "^stimuli/": ""},
        "offset_column": "start",
        "phone_column": "phoneme",
    },
    # OpenNeuro ds004408, which was saved without a reference.
    "ds004408": {
        "events": "none",
        "stimulus_column": "audio{run}",
        "audio": "stimuli/{}.wav",
        "transcripts": "stimuli/{}.TextGrid",
        "reference": "average",
    },
}
