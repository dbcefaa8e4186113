# Builds PREFIX/python: an interpreter that holds OASIS and can import pyoasis. See README.md.
PYTHON ?= python3
MPIFC ?= mpif90
OASIS_INCLUDES ?= -I/usr/include/psmile -I/usr/include/mct
OASIS_LIBS ?= -l:libpsmile.MPI1.a -l:libscrip.a -lmct -lmpeu -lnetcdff

ifndef PREFIX
$(error Set the build directory: make PREFIX=/some/directory)
endif

here := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
out := $(abspath $(PREFIX))
config = $(shell $(PYTHON) -c "import sys, sysconfig; print('$(1)'.format(executable=sys.executable, **sysconfig.get_config_vars()))")

# Always rebuilt, since make cannot see that PYTHON or the libraries have changed.
.PHONY: all
all:
	mkdir -p $(out)
	cp $(here)pyoasis.py $(out)/
	$(CC) -c $(here)interpreter.c -o $(out)/interpreter.o $(call config,-I{INCLUDEPY}) \
		-DPYTHON='"$(call config,{executable})"' -DBINDING='"$(out)"'
	cd $(out) && $(MPIFC) $(OASIS_INCLUDES) $(here)calls.F90 interpreter.o -o python -rdynamic $(LDFLAGS) $(OASIS_LIBS) \
		$(call config,-L{LIBDIR} -L{LIBPL} -Xlinker -rpath -Xlinker {LIBDIR} -lpython{LDVERSION} {LIBS} {SYSLIBS})
	rm -f $(out)/interpreter.o $(out)/*.mod
