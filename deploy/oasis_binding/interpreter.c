/* Python with OASIS linked in. OASIS before 5 is built as static archives that no shared library can hold. */
#include <Python.h>

/* The netCDF4 wheel brings its own netCDF and HDF5, and crashes if it binds to those that OASIS brought. */
static const char START[] =
    "def start():\n"
    "    import os, sys\n"
    "    sys.path.insert(0, sys._oasis_binding)\n"
    "    import numpy\n"
    "    flags = sys.getdlopenflags()\n"
    "    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)\n"
    "    import netCDF4\n"
    "    sys.setdlopenflags(flags)\n"
    "start()\n"
    "del start\n";

static void require(PyStatus status) {
    if (PyStatus_Exception(status)) Py_ExitStatusException(status);
}

int main(int argc, char **argv) {
    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    require(PyConfig_SetBytesArgv(&config, argc, argv));
    /* With the standard interpreter's program name, it finds the same environment and packages. */
    require(PyConfig_SetBytesString(&config, &config.program_name, PYTHON));
    require(Py_InitializeFromConfig(&config));
    PyConfig_Clear(&config);
    if (PySys_SetObject("_oasis_binding", PyUnicode_DecodeFSDefault(BINDING)) || PyRun_SimpleString(START)) return 1;
    return Py_RunMain();
}
