# Every setting is described in docs/settings.md. As it stands, this file runs the demo:
# synthetic speech and simulated listeners.

study:                        # docs/study.md explains more keys; `heschl check` tries them
  root: data/demo/study       # a BIDS folder; for one whose events have stim_file, change only this
  preset: null                # burgundy, meg-masc or ds004408
  listeners: null             # such as ["01", "02"]; null takes all
  task: null                  # null takes every task that has stimuli
  rows: {}                    # which events start a stimulus, such as {trial_type: sound}
  stimulus_column: stim_file  # the column of events.tsv that names what was played
  audio: stimuli/{}           # each stimulus's file inside the study; null if there is no audio
  delay: 0                    # seconds from the trigger to the ear
  drift: 0                    # parts per million by which the recording's clock gains
  word_column: word           # rows with a value here are word onsets; the column may be absent
  transcripts: null           # such as stimuli/{}.TextGrid
  channels: auto              # meg, mag, grad, eeg, ieeg or a list; auto takes MEG if there is any
  rate: 50                    # Hz, of the grid on which TRFs are fitted
  highpass: 1                 # Hz, or null
  lowpass: 20                 # Hz, or null

linked: {}                    # for a partly fetched DataLad dataset, or audio that lies elsewhere

regions: {}                   # sets of sensors to score, such as {left: ["MLT*"]}

source_spaces: {}             # scores at sources and in their regions; see docs/regions.md

corpus:                       # what models with `corpus: default` are trained on
  root: data/demo/speech
  format: table               # or librispeech, words, sphinx

corpora: {}                   # more corpora by name, each with the keys of `corpus`

# Predictors come from the next seven sections. Write {} to empty one.
# The entry called `baseline` is what all the others are compared with.

acoustics:
  baseline:
    bands: 8                  # log gammatone bands from 20 to 5000 Hz
    edges: true               # add each band's acoustic edges
    word_onsets: true         # add word onsets where the events give them
    phone_onsets: true        # and phone onsets

annotations: {}               # words and phones as predictors:
#  phonetic:
#    level: phones
#    features: true

arrays:                       # your own features, one NumPy file for each stimulus
  truth:                      # what drives the demo's listeners; left out of any other study
    path: data/demo/study/derivatives/truth  # holds story1.npy for story1.wav
    rate: 100                 # Hz
    silence: 0                # the features' value when nothing plays

models:                       # trained here; docs/models.md has more to copy
  lstm:
    corpus: default
    seeds: [0]
    net:
      architecture: lstm      # or gru, transformer, conformer, leaky, or your own module:Class
      layers: [128, 128]      # units in each
      stride: 2               # frames of 10 ms that it takes at a time
      frontend: mel           # or gammatone
      output: localist        # or sparse, embedding, ctc, transducer
    train:
      steps: 1200
      batch: 32
      learning_rate: 0.01
      snr_db: 20              # of the white noise under all that the network hears
    extract:
      reductions: [magnitude_change, pca]  # or kmeans, random, none
      components: 8           # for pca
      untrained_twin: true    # also score the network as it was before training

pretrained: {}                # encoders from the Hugging Face hub:
#  wav2vec2:
#    name: facebook/wav2vec2-base-960h

pretrained_local: {}          # the same from a folder, with `path` in place of `name`

gmm: {}                       # phone likelihoods of pocketsphinx's GMM-HMM: {sphinx: {components: 8}}

trf:
  estimator: ridge            # or boosting
  tmin: -0.1                  # seconds, from -0.5 to 0
  tmax: 1.0                   # seconds, from 0.05 to 2
  folds: 4                    # from 2 to 20
  # Relative to the mean diagonal of the Gram matrix, so one grid suits every predictor.
  lambdas: [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 1e1, 1e2, 1e3, 1e4, 1e5]
  shifts: 39                  # refits for the circular-shift null, which one listener needs

contrasts: {}                 # trained against untrained is always tested; more by name:
#  deeper: {first: lstm_layer2_pca, second: lstm_layer1_pca}

partitions: {}                # variance that two predictors share, and that is each one's own:
#  layers: {first: lstm_layer1_pca, second: lstm_layer2_pca}

statistics:
  maps: cluster               # or tfce, for tests over sensors, sources and lags

rsa: {}                       # searchlight RSA on the sensors; see docs/rsa.md. To turn it on:
# rsa: {phones: {states: {source: gmm}}}

rsa_sources: {}               # the same in one of source_spaces

epochs:                       # what every RSA reads of the recordings
  items: words                # or stimuli
  tmin: 0                     # seconds after an item's onset
  tmax: 0.6

simulate:                     # used only while study.root is data/demo/study
  stimuli: data/demo/speech/test
  listeners: 8
  snr_db: -20                 # power of the response against the noise, over all sensors
  seed: 0
