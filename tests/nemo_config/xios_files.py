"""XIOS XML files, with the structure that NEMO 4 and 5 use."""

FILES = {
    "iodef.xml": """<?xml version="1.0"?>
<simulation>
  <!-- ------ XIOS accepts these dashes ------ -->
  <context id="xios">
    <variable_definition><variable_group id="parameters">
      <variable id="using_oasis" type="bool">false</variable>
    </variable_group></variable_definition>
  </context>
  <context id="nemo" src="./context_nemo.xml"/>
</simulation>""",
    "context_nemo.xml": """<context id="nemo">
  <field_definition src="./field_def.xml"/>
  <file_definition src="./file_def.xml"/>
</context>""",
    "field_def.xml": "<field_definition/>",
    "file_def.xml": """<file_definition type="one_file">
  <file_group output_freq="FREQUENCY" enabled=".TRUE.">
    <file id="file1" name="own_grid_T"><field field_ref="sst"> @sst * 2 </field></file>
    <file id="file2" name="off" output_freq="7d" enabled=".FALSE."><field field_ref="sst"/></file>
    <file id="file3" name="empty" output_freq="11d"><field field_ref="sst" enabled=".false."/></file>
  </file_group>
  <file_group output_freq="10y" enabled=".TRUE."/>
</file_definition>""",
}


def write_xios_files(directory, frequency):
    for name, text in FILES.items():
        (directory / name).write_text(text.replace("FREQUENCY", frequency))
    return directory
