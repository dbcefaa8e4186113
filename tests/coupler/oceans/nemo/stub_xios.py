"""A stub XIOS server: it joins OASIS as XIOS does, and creates each file that `iodef.xml` requests."""

from pathlib import Path
from xml.etree import ElementTree

if __name__ == "__main__":
    import pyoasis

    definition = ElementTree.parse("iodef.xml")
    assert definition.find(".//variable[@id='using_oasis']").text == "true"
    component = pyoasis.Component("xios.x")
    component.enddef()
    for file in definition.iter("file"):
        if file.get("enabled") != "false":
            Path(f"{file.get('name')}.nc").write_text(file.get("output_freq", ""))
    del component
