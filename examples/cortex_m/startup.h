#ifndef KILN_EXAMPLES_CORTEX_M_STARTUP_H_
#define KILN_EXAMPLES_CORTEX_M_STARTUP_H_

int main(void);
void print(const char* text);

#endif /* KILN_EXAMPLES_CORTEX_M_STARTUP_H_ */
