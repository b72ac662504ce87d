/* Preloaded into a process and its children, native code included. It appends every address that they reach for to
   the file $NETWORK_LOG, and lets only 127.0.0.1 and unix sockets through. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#define REAL(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

static void note(const char *what, int port) {
    const char *path = getenv("NETWORK_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log) abort();
    fprintf(log, port ? "%s:%d\n" : "%s\n", what, port);
    fclose(log);
}

static int is_stopped(const struct sockaddr *to) {
    if (to && to->sa_family == AF_UNIX) note(((struct sockaddr_un *)to)->sun_path, 0);
    if (!to || (to->sa_family != AF_INET && to->sa_family != AF_INET6)) return 0;
    const struct sockaddr_in *address = (struct sockaddr_in *)to;
    const char *host = to->sa_family == AF_INET ? inet_ntoa(address->sin_addr) : "IPv6";
    note(host, ntohs(address->sin_port));
    errno = ENETUNREACH;
    return strcmp(host, "127.0.0.1") != 0;
}

int connect(int socket, const struct sockaddr *to, socklen_t size) {
    return is_stopped(to) ? -1 : REAL(connect)(socket, to, size);
}

ssize_t sendto(int socket, const void *data, size_t length, int flags, const struct sockaddr *to, socklen_t size) {
    return is_stopped(to) ? -1 : REAL(sendto)(socket, data, length, flags, to, size);
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    if (!name || strcmp(name, "127.0.0.1") == 0) return REAL(getaddrinfo)(name, service, hints, found);
    note(name, 0);
    return EAI_NONAME;
}
