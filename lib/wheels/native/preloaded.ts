// A module may use these symbols without naming a library, because the interpreter has loaded them before it.

const PYTHON_API = /^(_?Py|_?HPy|_cffi)/;
/** Before glibc 2.34 these were in libpthread, libdl, librt and libutil, which builds often forget to link. */
const SPLIT_FROM_LIBC = /^(_*pthread_|(sem|clock|shm|timer|aio|lio|mq)_|dl[a-z]+1?$|(open|fork)pty$|__tls_get_addr$)/;

const MATHS_FUNCTIONS = [
  'a?(sin|cos|tan)(h|pi)?|atan2(pi)?|sincos|exp(2|10)?(m1)?|log(2|10)?(p1)?|log1p|[il]?logb|pow(10|n|r)?|sqrt|cbrt|hypot',
  'erfc?|[lt]?gamma|signgam|[jy][01n]|ceil|floor|trunc|l{0,2}(round|rint)|roundeven|nearbyint|fmod|remainder|remquo|drem',
  'f?abs|fma|f(max|min)(imum)?(_?mag)?(_num)?|fdim|next(after|toward|up|down)|nan|arg|proj|onj|real|imag|significand',
  'scalb(l?n)?|ldexp|frexp|modf|copysign|fpclassify|finite|signbit|issignaling|iseqsig',
].join('|');
/** libm has each function for complex numbers (`c`), and for several precisions. */
const MATHS = new RegExp(`^(__)?c?(${MATHS_FUNCTIONS})([fl]|f(32|64|128)x?)?(_r)?(_finite)?$`);
const VECTOR_MATHS_AND_ROUNDING = /^(_ZGV[a-z]|fe[a-z]+(except|exceptflag|env|round|mode)$)/;

export function isPreloaded(symbol: string): boolean {
  return [PYTHON_API, SPLIT_FROM_LIBC, MATHS, VECTOR_MATHS_AND_ROUNDING].some((pattern) => pattern.test(symbol));
}
