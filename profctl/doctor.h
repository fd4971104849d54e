/* The checks of `profctl doctor`. */
#pragma once

#include "errors.h"

enum health {
	HEALTH_OK,
	HEALTH_NOTE,    /* as it may well be meant to be */
	HEALTH_WARNING, /* some kind of event cannot be recorded */
	HEALTH_FAILED,  /* nothing can be */
};

struct diagnosis {
	enum health health;
	char text[1024];
	const char *remedy; /* static, or NULL */
};

struct diagnosis diagnosis(enum health health, const char *remedy, const char *format, ...) PRINTF_LIKE(3);

/* doctor_service.c */
struct diagnosis check_service(void);

/* doctor_gpu.c */
struct diagnosis check_cuda_module(void);
struct diagnosis check_driver(void);
struct diagnosis check_cupti(void);
