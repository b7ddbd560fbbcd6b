/* The two calls that take a variable number of arguments, which stable Rust cannot define. */

#include <stdarg.h>
#include <stdio.h>

#pragma GCC visibility push(hidden)
void esker_advise(const char *routine, int status, const char *message);
void esker_log(int level, const char *message);
#pragma GCC visibility pop

#define FORMAT(message, format)                            \
    char message[1024] = "";                               \
    va_list arguments;                                     \
    va_start(arguments, format);                           \
    if (format)                                            \
        vsnprintf(message, sizeof message, format, arguments); \
    va_end(arguments)

void esker_nc_advise(const char *routine, int status, const char *format, ...) {
    FORMAT(message, format);
    esker_advise(routine, status, message);
}

void esker_nclog(int level, const char *format, ...) {
    FORMAT(message, format);
    esker_log(level, message);
}
