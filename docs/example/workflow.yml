name: rankcheck
on: [pull_request]
permissions:
  contents: read

jobs:
  search:
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      fail-fast: false
      matrix:
        part: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      # With a copy of rankcheck in third_party/rankcheck; for a submodule, install git before the
      # checkout. For subjects of your own, use your program in both jobs.
      - name: Search a quarter of the cases
        env:
          PART: ${{ matrix.part }}
        # Findings, which exit with 1, are for the next job to judge.
        run: |
          third_party/rankcheck/scripts/run.sh fuzz --runs 400000 --seed "$GITHUB_RUN_NUMBER" \
            --shard "$PART/4" --report "part-$PART.json" --no-github || test $? -eq 1
      - uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.part }}
          path: part-*.json

  gate:
    needs: search
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          merge-multiple: true
      # Adding --update-baseline once, on your own machine, makes the baseline.
      - name: Merge the parts and hold them to the baseline
        run: |
          third_party/rankcheck/scripts/run.sh report part-*.json --baseline rankcheck-baseline.json \
            --junit rankcheck.xml --html rankcheck.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: rankcheck
          path: rankcheck.*
