/* How the commands reach an agent's guarded routes. serve/auth.h explains tickets. */
#pragma once

/* The proxy drops Authorization, and keeps this. */
#define PL_TICKET_HEADER "Plimsoll-Ticket"
/* The pod's UID follows. */
#define PL_TICKET_AUDIENCE "plimsoll.dev/files/"

/* In the agent's own container, where only the node's root can reach it. */
#define PL_SERVER_SOCKET "/dev/shm/plimsoll.sock"
