/* Empty on purpose. cupti_callbacks.h includes the toolkit's file of this name and uses nothing from it,
 * while that file needs the compiler's headers, which NVIDIA's runtime packages for pip lack. */
