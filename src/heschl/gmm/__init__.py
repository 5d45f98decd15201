"""A GMM-HMM recogniser: pocketsphinx's triphone model of American English."""
