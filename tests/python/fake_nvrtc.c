// Stands in for libnvrtc.so. Its code is only fit for fake_driver.c, and takes no time to compile.
#include <string.h>

static const char kCode[] = "\177ELF in name only";

int nvrtcVersion(int* major, int* minor) { return *major = MAJOR, *minor = 8, 0; }
int nvrtcCreateProgram(void) { return 0; }
int nvrtcDestroyProgram(void) { return 0; }
int nvrtcCompileProgram(void) { return STATUS; }
int nvrtcGetProgramLogSize(void) { return 0; }
int nvrtcGetProgramLog(void) { return 0; }
int nvrtcGetCUBINSize(void* program, size_t* bytes) { return *bytes = sizeof kCode, 0; }
int nvrtcGetCUBIN(void* program, char* code) { return memcpy(code, kCode, sizeof kCode), 0; }
