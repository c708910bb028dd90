/* C11 seqlock whose object lives in main's frame */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
struct s { atomic_uint seq, a, b, stop; };
static void *writer(void *v){ struct s *s=v; unsigned n=0;
  while(!atomic_load(&s->stop)){ 
    atomic_store_explicit(&s->seq,2*n+1,memory_order_relaxed); atomic_thread_fence(memory_order_release); n++;
    atomic_store_explicit(&s->a,n,memory_order_relaxed); atomic_store_explicit(&s->b,n,memory_order_relaxed);
    atomic_store_explicit(&s->seq,2*n,memory_order_release); for(volatile int i=0;i<20;i++); }
  return 0; }
int main(void){ struct s s={0}; pthread_t t; long torn=0; pthread_create(&t,0,writer,&s);
  for(long i=0;i<2000000;i++){
    unsigned s1=atomic_load(&s.seq), a=atomic_load(&s.a), b=atomic_load(&s.b), s2=atomic_load(&s.seq);
    if(s1==s2 && !(s1&1) && a!=b) torn++; }
  atomic_store(&s.stop,1); pthread_join(t,0); printf("torn %ld\n",torn); }
