# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# All of the logic is in tools/ci/rivet-ci. Inputs reach it only through the environment.
name: rivet
description: Gives the job a software RDMA adapter, on the runner's kernel or in a guest.

inputs:
  name:
    description: The name of the device.
    default: rivet0
  like:
    description: An adapter whose limits the device has, or a file with its `ibv_devinfo -v`.
    default: ''
  hosts:
    description: The number of hosts of a cluster to make as well, from 0 to 64.
    default: '0'
  kernel:
    description: Either `runner`, to load the module into the runner's kernel, or `guest`.
    default: runner
  run:
    description: Shell commands to run where the device is.
    default: ''
  summary:
    description: If `true`, what `rivet why` says after `run` goes into the job's summary.
    default: 'true'

outputs:
  device:
    description: The name of the device.
    value: ${{ steps.up.outputs.device }}
  address:
    description: The device's IP address, for rdma_cm.
    value: ${{ steps.up.outputs.address }}
  gid-index:
    description: The index of the GID that has this address.
    value: ${{ steps.up.outputs.gid_index }}

runs:
  using: composite
  steps:
    - name: Install what rivet needs
      id: prepare
      shell: bash
      env:
        RIVET_CI_KERNEL: ${{ inputs.kernel }}
      run: |
        echo "$GITHUB_ACTION_PATH/tools/ci" >> "$GITHUB_PATH"
        "$GITHUB_ACTION_PATH/tools/ci/rivet-ci" prepare >> "$GITHUB_OUTPUT"

    - name: Restore the build
      id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.prepare.outputs.cache_path }}
        key: ${{ steps.prepare.outputs.cache_key }}

    - name: Make the device
      id: up
      shell: bash
      env:
        RIVET_CI_NAME: ${{ inputs.name }}
        RIVET_CI_LIKE: ${{ inputs.like }}
        RIVET_CI_HOSTS: ${{ inputs.hosts }}
        RIVET_CI_KERNEL: ${{ inputs.kernel }}
      run: rivet-ci up >> "$GITHUB_OUTPUT"

    # Saved now, because the cache action would save nothing for a job whose tests fail.
    - name: Save the build
      if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.prepare.outputs.cache_path }}
        key: ${{ steps.prepare.outputs.cache_key }}

    - name: Run
      if: inputs.run != ''
      shell: bash
      env:
        RIVET_CI_COMMANDS: ${{ inputs.run }}
      run: rivet-ci run bash -eo pipefail -c "$RIVET_CI_COMMANDS"

    - name: Explain failures
      if: always() && steps.up.outcome == 'success' && inputs.run != '' && inputs.summary == 'true'
      shell: bash
      run: rivet-ci summary >> "$GITHUB_STEP_SUMMARY"
