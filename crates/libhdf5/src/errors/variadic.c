/* H5Epush2 takes a variable number of arguments, which stable Rust cannot define. */

#define _GNU_SOURCE
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("hidden"))) int esker_push_error(int64_t stack, const char *file, const char *function,
                                                           unsigned line, int64_t class, int64_t major,
                                                           int64_t minor, const char *message);

int esker_H5Epush2(int64_t stack, const char *file, const char *function, unsigned line, int64_t class,
                   int64_t major, int64_t minor, const char *format, ...) {
    char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (format && vasprintf(&message, format, arguments) < 0)
        message = NULL;
    va_end(arguments);
    int status = esker_push_error(stack, file, function, line, class, major, minor, message);
    free(message);
    return status;
}
