"""The C library's common functions, which are known to follow the ABI."""

_NAMES = """
    abort abs aligned_alloc atexit atof atoi atol atoll bsearch calloc exit free getenv labs malloc
    posix_memalign qsort rand realloc srand strtod strtof strtol strtoll strtoul strtoull system
    bcmp memchr memcmp memcpy memmove mempcpy memset stpcpy strcasecmp strcat strchr strcmp strcoll
    strcpy strcspn strdup strerror strlen strncasecmp strncat strncmp strncpy strndup strnlen
    strpbrk strrchr strspn strstr strtok tolower toupper
    clearerr fclose fdopen feof ferror fflush fgetc fgets fileno fopen fopen64 fprintf fputc fputs
    fread freopen fscanf fseek ftell fwrite getc getchar perror printf putc putchar puts remove
    rename rewind scanf setvbuf snprintf sprintf sscanf ungetc vfprintf vprintf vsnprintf vsprintf
    acos asin atan atan2 ceil cos exp floor fmod frexp ldexp log log10 log2 pow sin sqrt tan
    clock gmtime localtime mktime setlocale signal strftime time
    access close dup2 fcntl fstat getpid ioctl isatty lseek lseek64 lstat mmap munmap open open64
    read stat unlink write pthread_mutex_lock pthread_mutex_unlock
    __assert_fail __ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc __errno_location
    __fprintf_chk __memcpy_chk __printf_chk __snprintf_chk __sprintf_chk
"""

STANDARD = frozenset(_NAMES.split())
