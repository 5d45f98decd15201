# The pipeline. docs/pipeline.md describes each stage.
# `code` writes fingerprints of what DVC cannot hash itself, such as the code that each stage uses.
# In a command, :key stands for the entry's name, which thus never passes through a shell.

stages:
  code:
    cmd: python src/run.py code
    always_changed: true
    outs: [data/cache/code, data/cache/inputs, data/cache/revisions]

  unpack:
    cmd: python src/run.py unpack
    deps: [data/cache/code/unpack.json]
    outs: [data/demo/speech, data/cache/provenance/unpack.json]

  simulate:
    cmd: python src/run.py simulate
    deps: [data/cache/code/simulate.json, data/cache/inputs/simulate.json, "${simulate.stimuli}"]
    params: [simulate, study.root]
    outs: [data/demo/study, data/cache/provenance/simulate.json]

  link:
    foreach: ${linked}
    do:
      cmd: python src/run.py link :key
      always_changed: true  # DVC cannot hash the dataset itself
      deps: [data/cache/code/link.json]
      params: ["linked.${key}"]
      outs:
        - data/linked/${key}: {cache: false}

  data:
    cmd: python src/run.py data
    deps: [data/cache/code/data.json, data/cache/inputs/study.json, "${study.root}"]
    params: [study]
    outs:
      - data/cache/annotations.h5
      - data/cache/responses.h5
      - data/cache/soundtracks.h5
      - data/cache/provenance/data.json

  localise:
    foreach: ${source_spaces}
    do:
      cmd: python src/run.py localise :key
      deps:
        - data/cache/code/localise.json
        - data/cache/inputs/study.json
        - ${study.root}
        - data/cache/responses.h5
      params: ["source_spaces.${key}", study]
      outs: ["data/cache/spaces/${key}.h5", "data/cache/provenance/localise.${key}.json"]

  extract-annotations:
    foreach: ${annotations}
    do:
      cmd: python src/run.py extract :key
      deps:
        - data/cache/annotations.h5
        - data/cache/code/extract-annotations.json
        - data/cache/soundtracks.h5
      params: ["annotations.${key}"]
      outs: ["data/cache/features/${key}.h5", "data/cache/provenance/extract.${key}.json"]

  extract-arrays:
    foreach: ${arrays}
    do:
      cmd: python src/run.py extract :key
      deps:
        - data/cache/code/extract-arrays.json
        - data/cache/inputs/extract.${key}.json
        - ${item.path}
        - data/cache/soundtracks.h5
      params: ["arrays.${key}", study.root]
      outs: ["data/cache/features/${key}.h5", "data/cache/provenance/extract.${key}.json"]

  extract-acoustics:
    foreach: ${acoustics}
    do:
      cmd: python src/run.py extract :key
      deps: [data/cache/code/extract-acoustics.json, data/cache/soundtracks.h5]
      params: ["acoustics.${key}"]
      outs: ["data/cache/features/${key}.h5", "data/cache/provenance/extract.${key}.json"]

  corpus:
    cmd: python src/run.py corpus
    deps: [data/cache/code/corpus.json, data/cache/inputs/corpus.json, "${corpus.root}"]
    params: [corpus]
    outs: [data/cache/corpora/default.h5, data/cache/provenance/corpus.json]

  corpus-corpora:
    foreach: ${corpora}
    do:
      cmd: python src/run.py corpus :key
      deps: [data/cache/code/corpus.json, "data/cache/inputs/corpus.${key}.json", "${item.root}"]
      params: ["corpora.${key}"]
      outs: ["data/cache/corpora/${key}.h5", "data/cache/provenance/corpus.${key}.json"]

  architecture:
    foreach: ${models}
    do:
      cmd: python src/run.py architecture :key
      always_changed: true  # a custom network may use any file
      deps: [data/cache/code/train.json]
      params: ["models.${key}.net"]
      outs: ["data/cache/architectures/${key}.json"]

  train:
    foreach: ${models}
    do:
      cmd: python src/run.py train :key
      deps:
        - data/cache/architectures/${key}.json
        - data/cache/code/train.json
        - data/cache/corpora/${item.corpus}.h5
      params:
        - models.${key}.corpus
        - models.${key}.net
        - models.${key}.seeds
        - models.${key}.train
      outs:
        - data/cache/provenance/train.${key}.json
        - metrics/curves/${key}.csv: {cache: false}
        - models/${key}
      metrics:
        - metrics/train/${key}.json: {cache: false}
        - metrics/train/${key}_untrained.json: {cache: false}

  extract:
    foreach: ${models}
    do:
      cmd: python src/run.py extract :key
      deps:
        - data/cache/architectures/${key}.json
        - data/cache/code/extract.json
        - data/cache/soundtracks.h5
        - metrics/train/${key}.json
        - metrics/train/${key}_untrained.json
        - models/${key}
      params: ["models.${key}.extract", "models.${key}.net", "models.${key}.seeds"]
      outs: ["data/cache/features/${key}.h5", "data/cache/provenance/extract.${key}.json"]

  extract-pretrained:
    foreach: ${pretrained}
    do:
      cmd: python src/run.py extract :key
      deps:
        - data/cache/code/extract-pretrained.json
        - data/cache/revisions/${key}.json
        - data/cache/soundtracks.h5
      params: ["pretrained.${key}"]
      outs: ["data/cache/features/${key}.h5", "data/cache/provenance/extract.${key}.json"]

  extract-pretrained_local:
    foreach: ${pretrained_local}
    do:
      cmd: python src/run.py extract :key
      deps:
        - data/cache/code/extract-pretrained.json
        - data/cache/inputs/extract.${key}.json
        - ${item.path}
        - data/cache/soundtracks.h5
      params: ["pretrained_local.${key}"]
      outs: ["data/cache/features/${key}.h5", "data/cache/provenance/extract.${key}.json"]

  extract-gmm:
    foreach: ${gmm}
    do:
      cmd: python src/run.py extract :key
      deps: [data/cache/code/extract-gmm.json, data/cache/soundtracks.h5]
      params: ["gmm.${key}"]
      outs: ["data/cache/features/${key}.h5", "data/cache/provenance/extract.${key}.json"]
      metrics:
        - metrics/gmm/${key}.json: {cache: false}

  align:
    foreach: ${models}
    do: &align
      cmd: python src/run.py align :key
      deps: [data/cache/code/align.json, "data/cache/features/${key}.h5", data/cache/soundtracks.h5]
      params: [study.rate]
      outs: ["data/cache/predictors/${key}.h5", "data/cache/provenance/align.${key}.json"]
  align-annotations: {foreach: "${annotations}", do: *align}
  align-arrays: {foreach: "${arrays}", do: *align}
  align-acoustics: {foreach: "${acoustics}", do: *align}
  align-gmm: {foreach: "${gmm}", do: *align}
  align-pretrained: {foreach: "${pretrained}", do: *align}
  align-pretrained_local: {foreach: "${pretrained_local}", do: *align}

  trf:
    foreach: ${models}
    do: &trf
      cmd: python src/run.py trf :key
      deps:
        - data/cache/code/trf.json
        - data/cache/predictors/${key}.h5
        - data/cache/predictors/baseline.h5
        - data/cache/responses.h5
        - data/cache/soundtracks.h5
      params: [trf]
      outs: ["data/cache/fits/${key}.h5", "data/cache/provenance/trf.${key}.json"]
  trf-annotations: {foreach: "${annotations}", do: *trf}
  trf-arrays: {foreach: "${arrays}", do: *trf}
  trf-acoustics: {foreach: "${acoustics}", do: *trf}
  trf-gmm: {foreach: "${gmm}", do: *trf}
  trf-pretrained: {foreach: "${pretrained}", do: *trf}
  trf-pretrained_local: {foreach: "${pretrained_local}", do: *trf}

  partition:
    foreach: ${partitions}
    do:
      cmd: python src/run.py partition :key
      deps:
        - data/cache/code/partition.json
        - data/cache/predictors
        - data/cache/responses.h5
        - data/cache/soundtracks.h5
      params:
        [acoustics, annotations, arrays, gmm, models, pretrained, pretrained_local,
         "partitions.${key}", trf]
      outs: ["data/cache/fits/${key}.partition.h5", "data/cache/provenance/partition.${key}.json"]

  ceiling:
    cmd: python src/run.py ceiling
    deps: [data/cache/code/ceiling.json, data/cache/responses.h5, data/cache/soundtracks.h5]
    outs: [data/cache/ceilings.h5, data/cache/provenance/ceiling.json]

  map:
    cmd: python src/run.py map
    deps: [data/cache/code/map.json, data/cache/fits, data/cache/responses.h5]
    params: [acoustics, annotations, arrays, gmm, models, pretrained, pretrained_local, regions]
    outs: [data/cache/maps/sensors.h5, data/cache/provenance/map.json]

  map-source_spaces:
    foreach: ${source_spaces}
    do:
      cmd: python src/run.py map :key
      deps:
        - data/cache/code/map.json
        - data/cache/fits
        - data/cache/predictors
        - data/cache/responses.h5
        - data/cache/spaces/${key}.h5
      params: [acoustics, annotations, arrays, gmm, models, pretrained, pretrained_local]
      outs: ["data/cache/maps/${key}.h5", "data/cache/provenance/map.${key}.json"]

  compare:
    cmd: python src/run.py compare
    deps:
      - data/cache/ceilings.h5
      - data/cache/code/compare.json
      - data/cache/fits
      - data/cache/maps
      - data/cache/responses.h5
      - data/cache/soundtracks.h5
    params:
      [acoustics, annotations, arrays, gmm, models, pretrained, pretrained_local,
       contrasts, partitions, source_spaces, statistics]
    outs:
      - data/cache/provenance/compare.json
      - metrics/figures/trf
      - metrics/listeners.csv: {cache: false}
      - metrics/regions.csv: {cache: false}
      - metrics/scores.csv: {cache: false}
    metrics:
      - metrics/contrasts.json: {cache: false}
      - metrics/regions.json: {cache: false}
      - metrics/scores.json: {cache: false}
      - metrics/study.json: {cache: false}

  epochs:
    foreach: ${rsa}
    do: &epochs
      cmd: python src/run.py epochs :key
      deps: [data/cache/code/epochs.json, data/cache/inputs/study.json, "${study.root}"]
      params: [epochs, study]
      outs: ["data/cache/epochs/${key}", "data/cache/provenance/epochs.${key}.json"]
  epochs-rsa_sources: {foreach: "${rsa_sources}", do: *epochs}

  states:
    foreach: ${rsa}
    do:
      cmd: python src/run.py states :key
      deps: &states
        - data/cache/code/states.json
        - data/cache/epochs/${key}
        - data/cache/features  # a network's features stand for its weights
        - data/cache/soundtracks.h5
      params:
        [acoustics, annotations, arrays, gmm, models, pretrained, pretrained_local,
         "rsa.${key}.states"]
      outs: ["data/cache/states/${key}.h5", "data/cache/provenance/states.${key}.json"]

  states-rsa_sources:
    foreach: ${rsa_sources}
    do:
      cmd: python src/run.py states :key
      deps: *states
      params:
        [acoustics, annotations, arrays, gmm, models, pretrained, pretrained_local,
         "rsa_sources.${key}.states"]
      outs: ["data/cache/states/${key}.h5", "data/cache/provenance/states.${key}.json"]

  rsa:
    foreach: ${rsa}
    do:
      cmd: python src/run.py rsa :key
      deps: [data/cache/code/rsa.json, "data/cache/epochs/${key}", "data/cache/states/${key}.h5"]
      params: ["rsa.${key}"]
      outs: &maps
        - data/rsa/${key}
        - metrics/figures/rsa-${key}
        - data/cache/provenance/rsa.${key}.json
      metrics: &peaks
        - metrics/rsa/${key}.json: {cache: false}

  rsa-rsa_sources:
    foreach: ${rsa_sources}
    do:
      cmd: python src/run.py rsa :key
      deps:
        - data/cache/code/rsa.json
        - data/cache/epochs/${key}
        - data/cache/spaces/${item.space}.h5
        - data/cache/states/${key}.h5
      params: ["rsa_sources.${key}"]
      outs: *maps
      metrics: *peaks

  report:
    cmd: python src/run.py report
    deps: [data/cache/code/report.json, metrics/figures]
    params: [rsa, rsa_sources]
    outs: [metrics/report.html, data/cache/provenance/report.json]

plots:
  - metrics/curves:
      x: step
      y: [train_loss, val_loss, val_wer]
      y_label: loss, or word error rate
  - rho_cv:
      template: bar_horizontal
      x: {metrics/scores.csv: rho_cv}
      y: {metrics/scores.csv: predictor}
      title: Held-out correlation
  - delta_rho:
      template: bar_horizontal
      x: {metrics/scores.csv: delta_rho}
      y: {metrics/scores.csv: predictor}
      title: Held-out correlation minus the baseline's
  - unique_rho:
      template: bar_horizontal
      x: {metrics/scores.csv: unique_rho}
      y: {metrics/scores.csv: predictor}
      title: Held-out correlation that a predictor adds to the baseline
  - metrics/figures/trf/trf-baseline.svg
