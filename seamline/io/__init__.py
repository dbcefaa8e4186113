"""The CF reader behind the files atmosphere, ACE's inputs, the report and the emulators.

`reader.InputFile` is the entry point. The submodules are imported on demand, to keep start-up fast.
"""
