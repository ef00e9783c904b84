# Two gates for GitLab CI, on a runner whose disk keeps the run database between pipelines.
variables:
  MESHWRIGHT_DB: $HOME/meshwright/runs.db

# Needs no GPU. Fails when a change to the jobs, or a new meshwright, makes a predicted step slower.
layouts:
  script:
    - meshwright regress examples/nightly/layouts.yaml --baseline approved --junit verdicts.xml
  artifacts:
    when: always
    reports: {junit: verdicts.xml}

cluster:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - srun --nodes 4 --ntasks-per-node 8 --gpus-per-node 8 --cpus-per-task 8
      meshwright regress standard --baseline healthy --junit verdicts.xml --html report.html
  artifacts:
    when: always
    paths: [report.html]
    reports: {junit: verdicts.xml}
